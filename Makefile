PYTHON ?= python3
PROFILE ?= demo
SEEDS ?= 1
# More papermill arguments, such as ARGS="-p data_dir /datasets"
ARGS ?=
# Where records and outputs go
RESULTS ?= $(CURDIR)/results

BIN := $(CURDIR)/.venv/bin
# In the order of how much of the paper each checks per hour. Table 5 is last: its data must be fetched by hand.
EXPERIMENTS := main_results figure2 figure3 figure1 table2 table3 table6 clip table4 figure4 table5
LAPTOP := $(filter-out clip table5,$(EXPERIMENTS))
OTHERS := own_data walkthrough1_mda walkthrough2_ccs walkthrough3_dss_plus walkthrough4_your_loop
export JUPYTER_PREFER_ENV_PATH = 1
PAPERMILL = PATH="$(BIN):$$PATH" "$(BIN)/papermill" --no-progress-bar --log-level WARNING notebooks/$(1).ipynb results/$(1).ipynb

.PHONY: help install $(EXPERIMENTS) $(OTHERS) baselines table1 speed cleanlab gpu-check demo laptop paper figures notebooks test lint
.NOTPARALLEL:

help:
	@echo "make table4    one notebook; also: $(filter-out table4,$(EXPERIMENTS)) baselines table1 speed cleanlab own_data"
	@echo "               PROFILE=demo|laptop|short|paper SEEDS=1,2,3 RESULTS=FOLDER ARGS='-p NAME VALUE'"
	@echo "make demo      every notebook's demo: CPU, no data set"
	@echo "make laptop    every CIFAR table and figure on frozen features; RESULTS=results/mine trains them anew"
	@echo "make paper     everything at full scale; says first how long it takes, and resumes"
	@echo "make gpu-check whether a GPU trains right, and how fast: eight minutes, no data set"
	@echo "make figures   redraw all tables, figures and the scoreboard from stored records"
	@echo "make notebooks refresh the outputs that the notebooks are committed with"
	@echo "make test      the tests; make lint checks style, types and import order"

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

$(EXPERIMENTS) baselines: install
	$(call PAPERMILL,$@) -p results_dir "$(RESULTS)" -p profile $(PROFILE) -p seeds $(SEEDS) $(ARGS)

table1 speed cleanlab: install
	$(call PAPERMILL,$@) -p results_dir "$(RESULTS)" -p profile $(PROFILE) $(ARGS)

$(OTHERS): install
	$(call PAPERMILL,$@) $(ARGS)

demo: table1 $(EXPERIMENTS) baselines $(OTHERS) cleanlab speed

laptop: install
	$(MAKE) PROFILE=laptop $(LAPTOP)

# One notebook that fails, for want of a data set say, does not stop the others.
paper: install
	$(call PAPERMILL,scoreboard) -p results_dir "$(RESULTS)" -p seeds $(SEEDS)
	$(MAKE) --keep-going PROFILE=paper $(EXPERIMENTS); status=$$?; $(MAKE) figures; exit $$status

gpu-check: install
	"$(BIN)/python" -m dss_paper.gpu_check

figures: install
	$(call PAPERMILL,scoreboard) -p results_dir "$(RESULTS)"

notebooks: install
	PATH="$(BIN):$$PATH" "$(BIN)/python" notebooks/refresh.py

test: install
	PATH="$(BIN):$$PATH" "$(BIN)/pytest" --numprocesses auto --maxprocesses 4 --dist worksteal

lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache
