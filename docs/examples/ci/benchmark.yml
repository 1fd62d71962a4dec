# A GitHub Actions workflow that runs a benchmark only on a host that is ready and tuned.
name: RDMA benchmark

on: workflow_dispatch

permissions:
  contents: read

jobs:
  benchmark:
    runs-on: [self-hosted, linux]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4

      # Any exit status but 0 stops the job: 1 not ready, 2 bad input, 3 incomplete.
      - name: Gate on the host
        run: rdma-preflight --probe --fail-on warn -o preflight.json

      # Rendering a report exits with its verdict again, which the gate has already acted on.
      - name: Render the report
        if: ${{ !cancelled() && hashFiles('preflight.json') != '' }}
        run: |
          rdma-preflight --from preflight.json --fail-on warn --format junit >preflight.xml || [ $? -ne 2 ]
          rdma-preflight --from preflight.json --fail-on warn --format markdown >>"$GITHUB_STEP_SUMMARY" || [ $? -ne 2 ]

      - name: Keep the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: preflight
          path: preflight.*

      - name: Benchmark
        run: make benchmark
