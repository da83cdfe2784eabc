# For a plugin's own repository: save as .github/workflows/railyard.yml, set the three values under
# `env` and the step that builds the plugin. It needs no GPU and no NIC.
name: Plugin conformance

on: [push, pull_request]

permissions:
  contents: read

env:
  SUITE_REPOSITORY: OWNER/railyard
  SUITE_REF: main # pin a commit, so that new rules arrive when you choose
  PLUGIN: build/libnccl-net.so

jobs:
  check:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 30
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ env.SUITE_REPOSITORY }}
          ref: ${{ env.SUITE_REF }}
          path: railyard

      - name: Build Railyard
        run: |
          railyard/scripts/install-packages
          make -C railyard -j"$(nproc)"
          echo "$PWD/railyard/build/bin" >> "$GITHUB_PATH"

      - name: Build the plugin
        id: plugin
        run: make

      # Make these two files once, and commit them:
      #   railyard check "$PLUGIN" --seeds 2000 --write-waivers waivers --json check-baseline.json
      # A new defect then fails, and so does a case that passed and is now skipped.
      - name: Check every rule at every version
        run: >
          railyard check "$PLUGIN" --seeds 200 --waive waivers --against check-baseline.json
          --junit check.xml --html check.html

      # Make the baseline once, and commit it: railyard abi "$PLUGIN" --save abi-baseline.json
      - name: Compare old versions with the baseline
        if: ${{ !cancelled() && steps.plugin.outcome == 'success' }}
        run: railyard abi "$PLUGIN" --against abi-baseline.json --junit abi.xml --html abi.html

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: railyard-reports
          path: |
            check.xml
            check.html
            abi.xml
            abi.html
