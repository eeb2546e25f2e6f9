groups:
  - name: underpass
    rules:
      - alert: UnderpassModuleDown
        expr: underpass_module_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The module is not loaded on {{ $labels.instance }}, so its pods run natively."
      - alert: UnderpassTargetsWaiting
        expr: underpass_targets_waiting > 0 and underpass_off == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Some targets on {{ $labels.instance }} run natively; `underpass status` says why."
      - alert: UnderpassMeasuredLoss
        expr: underpass_measured_gain_high_ratio < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} does measurably less work with acceleration."
      - alert: UnderpassArenaFull
        expr: underpass_arena_used_bytes > 0.45 * underpass_arena_size_bytes
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Traces on {{ $labels.instance }} fill nearly one user's share of their memory; raise arena_kib."
