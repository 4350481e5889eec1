.DEFAULT_GOAL := help
.PHONY: help demo test test-api test-machines test-installed test-full test-newest test-properties conformance lint lab-up lab-down bench reference readme-images runtime toolchain

export PATH := $(CURDIR)/.dev/venv/bin:$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.dev/collections
export ANSIBLE_LOCALHOST_WARNING := false
export ANSIBLE_INVENTORY_UNPARSED_WARNING := false
export MOLECULE_GLOB := tests/molecule/*/molecule.yml
export MUSTER_LAB_DIR ?= $(CURDIR)/.lab
export XDG_CACHE_HOME ?= $(HOME)/.cache
export MUSTER_TEST_MARKS := not full
# Or each of the many playbook runs would compile the collection again.
unexport PYTHONDONTWRITEBYTECODE

ifneq ($(shell id -u),0)
# Playbooks use become. The tests and benchmarks drive podman themselves, so they run as root throughout.
ASK = $(shell sudo -kn true 2>/dev/null || echo --ask-become-pass)
AS_ROOT = sudo --preserve-env --set-home env "PATH=$$PATH" PYTHONDONTWRITEBYTECODE=1
endif

SCENARIOS ?= default blank own_playbook kubelet pools phases jobs cluster maintenance readme
# These tests mostly wait for the API server, so there are more workers than the two cores that they need.
IN_PARALLEL = --numprocesses 4 --dist worksteal
FETCH_PYTHON = PYTHONPATH=.dev/collections:tests python -m support.fetched_python

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 17

demo: runtime  ## from blank machines to a cluster, a web application and jobs
	@env ANSIBLE_STDOUT_CALLBACK=muster.kube.brief ansible-playbook muster.kube.demo $(ASK)
	@echo "In this checkout, '. .dev/activate' gives your shell that ansible-playbook, and 'make lab-down' tears the lab down."

lab-up: runtime  ## start a control plane and blank workers
	@env ansible-playbook muster.kube.lab_up $(ASK)

lab-down: runtime  ## remove the lab
	@env ansible-playbook muster.kube.lab_down $(ASK)

test: SCENARIOS = default
test: test-api test-machines  ## the unit and API-tier tests, then one scenario on real kubelets

test-api: toolchain
	env pytest -q --durations=8 $(IN_PARALLEL) -m "$(MUSTER_TEST_MARKS)"

test-machines: toolchain  ## the molecule scenarios, or those of SCENARIOS
	$(AS_ROOT) env molecule reset --all  # or it would take the last run's workers for blank ones
	@failed=; for scenario in $(SCENARIOS); do \
	  $(AS_ROOT) env molecule test --no-command-borders -s $$scenario || failed="$$failed $$scenario"; \
	done; [ -z "$$failed" ] || { echo "These scenarios failed:$$failed"; exit 1; }

test-installed: toolchain  ## the demo, from the built package
	$(AS_ROOT) env pytest -q tests/lab -m "$(MUSTER_TEST_MARKS)"

test-full: export MUSTER_TEST_MARKS := full or not full
test-full: export MUSTER_TEST_ORDER := reversed
test-full: test-api test-machines test-installed test-newest test-properties conformance  ## all tests, with the matrix, the VM and the big inputs

conformance: toolchain  ## Kubernetes' conformance suite, on the README's cluster
	$(AS_ROOT) env molecule test --no-command-borders -s conformance

test-properties: toolchain  ## the property tests, with a fresh seed
	env MUSTER_TEST_PROFILE=fresh pytest -q -m hypothesis $(IN_PARALLEL)

test-newest: toolchain  ## unit and API-tier tests on the newest ansible-core and the oldest Kubernetes
	@PYTHON=$$($(FETCH_PYTHON) 3.14) VENV=.dev/newest tools/setup.sh tests/requirements.txt
	MUSTER_TEST_RELEASE=1.29.4 .dev/newest/bin/pytest -q $(IN_PARALLEL) -m "not full"

lint: toolchain  ## ruff, mypy, ansible-lint, and Galaxy's checks of the built package
	env ruff check .
	env ruff format --check .
	env mypy
	rm -rf .dev/lint  # ansible-lint installs a copy of the collection in Ansible's home, and never renews it
	env ANSIBLE_HOME=$(CURDIR)/.dev/lint ansible-lint
	env pytest -q tests/package

bench: toolchain  ## measure against the peers
	$(AS_ROOT) env PYTHONPATH=.dev/collections:tests python -m bench $(ROWS)

reference: toolchain  ## write docs/reference and the JSON Schema
	env PYTHONPATH=.dev/collections python tools/reference.py

readme-images: toolchain
	$(AS_ROOT) env PYTHONPATH=.dev/collections:tests python -m support.readme_images

runtime:
	@tools/setup.sh meta/requirements.txt

toolchain:
	@tools/setup.sh tests/requirements.txt age git zstd busybox docker-registry promtool
