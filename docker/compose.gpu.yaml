# docker compose -f compose.yaml -f docker/compose.gpu.yaml up
services:
  detector:
    image: fcos:gpu
    build:
      target: gpu
    deploy:
      resources:
        reservations:
          devices:
            # The replicas share it: one process cannot decode fast enough to fill a large GPU.
            - driver: nvidia
              count: 1
              capabilities: [gpu]
