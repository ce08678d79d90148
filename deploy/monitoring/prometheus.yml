# Scrapes the daemons listed in targets.json, beside this file. See docs/monitoring.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: cleave
    file_sd_configs:
      - files: [targets.json]
