# Checks a pull request's Karpenter version and manifests, with no cluster, and comments with the plan.
# Copy it into .github/workflows/, and set the four values of env. See docs/gitops.md.
name: Karpenter plan

on: pull_request

env:
  # Where you pushed the image. For a private registry, add a step that logs in.
  IMAGE: registry.example/karpenter-crd-operator:0.1.0
  # The file that sets Karpenter's version, and the yq expression that reads it. These suit examples/flux.
  VERSION_FILE: karpenter/karpenter.yaml
  VERSION_QUERY: select(.kind == "HelmRelease") | .spec.chart.spec.version
  # The folder of NodePools and NodeClasses.
  OBJECTS: nodepools

permissions: {}

concurrency:
  group: karpenter-plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      # This is the pull request merged into its base, so the first parent is the base.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - name: Plan
        shell: bash
        run: |
          from=$(git show "HEAD^1:$VERSION_FILE" | yq "$VERSION_QUERY")
          to=$(yq "$VERSION_QUERY" "$VERSION_FILE")
          docker run --rm --volume "$PWD:/repository:ro" --workdir /repository "$IMAGE" \
            plan --from="$from" --to="$to" --objects="$OBJECTS" --output=markdown >"$RUNNER_TEMP/plan.md"
      - name: Show the plan in the job's summary
        if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP/plan.md" >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: karpenter-plan
          path: ${{ runner.temp }}/plan.md

  # The only job that may write. It checks nothing out, and a fork's token could not comment.
  comment:
    needs: plan
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: karpenter-plan
      # --edit-last would replace the comment of any other workflow, so each push gets a new one.
      - name: Comment
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file plan.md
