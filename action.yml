name: Railyard check
description: Check an NCCL net plugin against the rule book, on a simulated fabric

inputs:
  plugin:
    description: The plugin's shared library
    required: true
  archive:
    description: >-
      The path of an archive from `make dist`. Without it, Railyard is built from this action's
      source, which takes minutes.
    default: ''
  arguments:
    description: More arguments for `railyard check`, separated by spaces
    default: ''
  junit:
    description: Where to write the JUnit file
    default: railyard-junit.xml

runs:
  using: composite
  steps:
    - shell: bash
      env:
        INPUT_PLUGIN: ${{ inputs.plugin }}
        INPUT_ARCHIVE: ${{ inputs.archive }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_JUNIT: ${{ inputs.junit }}
      run: '"$GITHUB_ACTION_PATH/packaging/run-action"'
