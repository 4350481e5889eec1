---
# For GitHub Actions. Move it to .github/workflows/, and say in requirements.yml where the collection is.
name: cluster
"on":
  pull_request:
  push: {branches: [main]}
concurrency: ${{ github.ref }}

jobs:
  cluster:
    # The runner reaches the machines over ssh, and a plan runs the pull request's code. So keep the repository private,
    # and let only those open a pull request who may have root on the machines.
    runs-on: self-hosted
    timeout-minutes: 180
    env:
      ANSIBLE_COLLECTIONS_PATH: .venv/collections
    steps:
      - uses: actions/checkout@v4
        with: {clean: false}  # Or it would delete the backups in inventory/.muster.

      - name: Install
        run: |
          python3 -m venv .venv
          .venv/bin/pip install --quiet 'ansible-core>=2.19'
          .venv/bin/ansible-galaxy collection install --force -r requirements.yml
          .venv/bin/pip install --quiet -r .venv/collections/ansible_collections/muster/kube/meta/requirements.txt

      - name: Validate
        run: .venv/bin/ansible-playbook muster.kube.validate

      - name: Plan
        if: github.event_name == 'pull_request'
        run: .venv/bin/ansible-playbook muster.kube.site --check --diff -e muster_report=report.md

      - name: Apply
        if: github.event_name == 'push'
        run: .venv/bin/ansible-playbook muster.kube.site -e muster_report=report.md

      - name: Show the report
        if: always() && hashFiles('report.md') != ''
        run: mv report.md "$GITHUB_STEP_SUMMARY"
