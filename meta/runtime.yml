---
requires_ansible: ">=2.19.0"
action_groups:
  kubernetes:
    - addon
    - job
    - job_cleanup
    - job_info
    - job_set
    - node_pool
    - node_pool_info
  kapsule:
    - kapsule_pool
    - kapsule_pool_info
