global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

# Docker's DNS answers with every replica of a service, so `--scale` needs no change here.
scrape_configs:
  - job_name: turnwire-generator
    dns_sd_configs: [{names: [generator], type: A, port: 8080}]
  - job_name: turnwire-gateway
    dns_sd_configs: [{names: [gateway], type: A, port: 8080}]
  - job_name: turnwire-executor-library
    dns_sd_configs: [{names: [executor-library], type: A, port: 8080}]
  - job_name: turnwire-executor-recruiting
    dns_sd_configs: [{names: [executor-recruiting], type: A, port: 8080}]
