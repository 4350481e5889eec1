---
# Patches, repairs and power. Like `cluster`, it builds its clusters on a lab of blank machines.
ansible:
  playbooks:
    create: ../cluster/create.yml
scenario:
  create_sequence: [create]
  test_sequence: [destroy, create, verify, destroy]
