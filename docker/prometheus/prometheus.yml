global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: fcos
    # Docker's DNS answers with the address of every running replica.
    dns_sd_configs:
      - names: [detector]
        type: A
        port: 8000
        refresh_interval: 5s
