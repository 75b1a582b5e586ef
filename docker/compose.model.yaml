# FCOS_MODEL=runs/mine/model docker compose -f compose.yaml -f docker/compose.model.yaml up
services:
  detector:
    volumes:
      - type: bind
        source: ${FCOS_MODEL:?set FCOS_MODEL to a model folder}
        target: /model
        read_only: true
        bind:
          create_host_path: false # a mistyped path is an error, not a new empty folder
