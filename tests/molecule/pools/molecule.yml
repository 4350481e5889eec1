---
# The whole life of two pools, and the reconciler's timer.
ansible:
  executor:
    args:
      ansible_playbook: ["--inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory"]
