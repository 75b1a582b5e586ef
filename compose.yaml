# Replicas behind nginx, with Prometheus and Grafana. See docs/deployment.md.
name: fcos

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # it rotates; Docker's default fills the disk

services:
  detector:
    <<: *service
    image: fcos:cpu
    pull_policy: build # never a registry's image of the same name
    build:
      context: .
      dockerfile: docker/Dockerfile
      target: cpu
      args:
        MODEL: ${IMAGE_MODEL:-bundled}
    deploy:
      replicas: ${REPLICAS:-2}
    read_only: true
    stop_grace_period: 70s # the drain, then a request's deadline
    environment:
      FCOS_MAX_UPLOAD_BYTES: &upload-limit ${FCOS_MAX_UPLOAD_BYTES:-64MiB}
      # Passed on from the shell or from .env, where they are set.
      FCOS_API_KEY:
      FCOS_PRECISION:
      FCOS_THREADS:
      FCOS_UPLOAD_MEMORY_BYTES:
      FCOS_MAX_PIXELS:
      FCOS_QUEUE_SIZE:
      FCOS_STALL_SECONDS:
      FCOS_DEADLINE_SECONDS:
      FCOS_HUNG_SECONDS:
      FCOS_DRAIN_SECONDS:
      FCOS_LOG_LEVEL:
      FCOS_LOG_FORMAT: ${FCOS_LOG_FORMAT:-json}

  balancer:
    <<: *service
    image: nginxinc/nginx-unprivileged:1.29
    entrypoint: [sh, /etc/fcos/start.sh]
    environment:
      FCOS_MAX_UPLOAD_BYTES: *upload-limit
    volumes:
      - ./docker/nginx:/etc/fcos:ro
    ports:
      - 127.0.0.1:${FCOS_PORT:-8000}:8080
    stop_grace_period: 70s
    depends_on: [detector] # so that it stops first

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    volumes:
      - ./docker/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090}:9090

  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    environment:
      # There is no account, and so no password: visitors can look and cannot change anything.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fcos.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    volumes:
      - ./docker/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./docker/grafana/dashboard.json:/etc/grafana/dashboards/fcos.json:ro
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000

volumes:
  prometheus:
