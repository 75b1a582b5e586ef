apiVersion: 1
providers:
  - name: fcos
    type: file
    options:
      path: /etc/grafana/dashboards
