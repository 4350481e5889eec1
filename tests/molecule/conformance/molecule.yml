---
# Kubernetes' conformance suite, on the README's cluster with a second worker. It has a lab of its own.
ansible:
  playbooks:
    create: create.yml
scenario:
  create_sequence: [create]
  test_sequence: [destroy, create, verify, destroy]
