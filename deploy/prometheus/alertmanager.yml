route:
  receiver: team
  # Never by key or episode: a thousand keys that drift together should make one notification.
  group_by: [alertname, pipeline, job]
  group_wait: 30s
  group_interval: 5m

receivers:
  # Add your pager or chat here. Until then, alerts show only on Alertmanager's own page.
  - name: team
