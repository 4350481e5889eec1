---
small_boxes:
  hosts:
    small-1: {ansible_host: 192.0.2.11}
    small-2: {ansible_host: 192.0.2.12}
    small-3: {ansible_host: 192.0.2.13}
big_boxes:
  hosts:
    big-1: {ansible_host: 192.0.2.21}
    big-2: {ansible_host: 192.0.2.22}
    big-3: {ansible_host: 192.0.2.23}
