---
# Jobs on two real kubelets. The rest is in .config/molecule/config.yml.
scenario:
  name: jobs
verifier:
  options:
    # These tests mostly wait for pods, each in a namespace of its own.
    numprocesses: "2"
    dist: loadfile
