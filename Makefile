PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
TREE := build/import-tree

EXTRAS := train,geo,baselines,peers,dev
ifeq ($(shell uname -sm),Linux x86_64)
# `-cu12` if the GPU or its driver cannot run CUDA 13.
CU12 := $(shell $(PYTHON) -Bc "from wheatedge.system.device import *; print(extra_for_gpu(''))")
EXTRAS := $(EXTRAS),dali$(CU12)
# `tensorrt` is of no use without a driver, and pycuda is compiled against the CUDA toolkit.
ifeq ($(shell nvidia-smi -L >/dev/null 2>&1 && echo found),)
EXTRAS := $(EXTRAS),tensorrt-rtx
else
EXTRAS := $(EXTRAS),tensorrt$(CU12)$(shell command -v nvcc >/dev/null && echo ,pycuda)
endif
endif

.PHONY: setup demo test test-slow lint tree bundled gpu-wheels gpu-check

setup: .venv/installed .venv/kernels-fresh

# Numba's cache does not notice a change to code that a kernel inlines from another file.
.venv/kernels-fresh: $(wildcard kernels/*.py wheatedge/augment/*.py) | .venv/installed
	find kernels wheatedge -name '*.nb[ic]' -delete
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	@# torch pins its CUDA libraries. Resolved with DALI's, pip goes back to an older torch instead.
	$(BIN)/pip install --quiet "torch$(if $(CU12),<2.11)" torchvision
	$(BIN)/pip install --quiet --editable ".[$(EXTRAS)]"
	@# Peers bring opencv-python, which overwrites the headless build and needs a desktop's libGL.
	$(BIN)/pip install --quiet --force-reinstall --no-deps opencv-python-headless
	touch $@

demo: setup
	$(BIN)/wheatedge demo $(if $(DATA),"$(DATA)") $(OPTIONS)

test: lint
	@# Several processes of one thread each use the cores better than torch does on tiny inputs.
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not gpu and not slow" -n auto --maxprocesses 4 --dist loadfile

test-slow: setup
	$(BIN)/pytest -m slow

lint: setup tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(TREE) && $(BIN)/mypy --cache-dir $(CURDIR)/.mypy_cache -p wheatedge
	cd $(TREE) && $(BIN)/lint-imports --no-cache

# The four source folders, linked together as they are imported.
tree:
	@rm -rf $(TREE) && mkdir -p $(TREE)/wheatedge
	@ln -s $(addprefix $(CURDIR)/,$(wildcard wheatedge/*) kernels export bench) $(TREE)/wheatedge/
	@ln -s $(CURDIR)/tests $(CURDIR)/pyproject.toml $(TREE)/

# The recipe of the model that ships in the package; docs/bundled.md describes it.
BUNDLED := wheatedge/bundled/model
FIRST_NETWORK := hidden_share=1 backbone_blocks=2,2,6,4 width=96 feedforward_width=256 \
	decoder_layers=3 self_attention=true points=4 queries=400 shoulder_penalty=2
FIRST_AUGMENT := p_mosaic=0.5 rescale=0.67,1.5 p_shadow=0.2 p_highlight=0.2 p_noise=0.2 \
	hue=15 saturation=0.5 value=0.35 contrast=0.3
# More mosaics and stranger colours than the field recipe has.
HARSHER := $(addprefix --augment ,p_grey=0.12 hue=40 p_mosaic=0.7)
# The length of each training below, in order.
EPOCHS := 390 106 17 103 75 76
# Sources of photos without wheat that are kept out of training, to test on.
BUNDLED_UNSEEN := aukerman banana coconut gb82 papaya sesame sunflower
BUNDLED_EMPTY = $(filter-out $(foreach name,$(BUNDLED_UNSEEN),$(EMPTY)/$(name)_%),$(sort $(wildcard $(EMPTY)/*)))
ON_ALL = $(BIN)/wheatedge train "$(DATA)" "$(MORE)" $(addprefix --empty ,$(BUNDLED_EMPTY)) \
	--recipe field --set keep=last --overwrite
BRANCH = $(ON_ALL) --model runs/bundled-3.safetensors --batch-size 16 --learning-rate 0.001 \
	--set crop=0.5,0.75
BUNDLE := $(BIN)/python -m wheatedge.training.bundle
bundled: setup
	$(if $(and $(DATA),$(MORE),$(EMPTY)),,$(error Name the folders with DATA=, MORE= and EMPTY=))
	$(BIN)/wheatedge train "$(DATA)" --out runs/bundled-1 --overwrite --size 768 \
		--epochs $(word 1,$(EPOCHS)) --batch-size 16 --set crop=1,1 --set validate_every=65 \
		$(addprefix --network ,$(FIRST_NETWORK)) $(addprefix --augment ,$(FIRST_AUGMENT))
	$(BUNDLE) runs/bundled-1 "$(DATA)" runs/bundled-1.safetensors
	$(ON_ALL) --out runs/bundled-2 --epochs $(word 2,$(EPOCHS)) --batch-size 12 \
		--model runs/bundled-1.safetensors --learning-rate 0.001 --set crop=0.5,0.75
	$(ON_ALL) --out runs/bundled-teacher --epochs $(word 3,$(EPOCHS)) --batch-size 32 \
		--model wh-detr-s --set crop=0.75,0.75 $(HARSHER)
	$(ON_ALL) --out runs/bundled-taught --epochs $(word 4,$(EPOCHS)) --batch-size 32 \
		--model runs/bundled-2 --learning-rate 0.0015 --set crop=0.75,0.75 $(HARSHER) \
		--teacher runs/bundled-teacher --set teacher_weight=2
	$(BUNDLE) runs/bundled-2 runs/bundled-taught "$(DATA)" runs/bundled-3.safetensors
	$(BRANCH) --out runs/bundled-hit --epochs $(word 5,$(EPOCHS)) --seed 1 --set score_loss=hit
	$(BRANCH) --out runs/bundled-harsh --epochs $(word 6,$(EPOCHS)) --seed 2 $(HARSHER)
	$(BUNDLE) runs/bundled-hit runs/bundled-harsh runs/bundled-3.safetensors "$(DATA)" \
		$(BUNDLED).safetensors
	$(BIN)/wheatedge export $(BUNDLED).safetensors --out $(BUNDLED).onnx --overwrite
	$(BIN)/wheatedge export $(BUNDLED).onnx --out $(BUNDLED).int8.onnx --overwrite \
		--precision int8 --calibrate "$(DATA)"

# For a GPU machine that has torch, Numba CUDA, Lightning and timm, but no network.
GPU_PYTHON_VERSION ?= 3.12
GPU_WHEELS := faster-coco-eval pycocotools simplejpeg openpyxl et-xmlfile ultralytics kornia kornia-rs
gpu-wheels: setup
	$(BIN)/pip download --quiet --no-deps --only-binary :all: --dest build/wheels \
		--python-version $(GPU_PYTHON_VERSION) $(GPU_WHEELS)
	HF_HUB_CACHE=build/weights $(BIN)/python -c "import timm; from wheatedge.model.architecture \
		import PRESETS; timm.create_model(PRESETS['wh-detr-n'].backbone, pretrained=True)"

# It installs nothing: it uses .venv if there is one, else the machine's own packages.
GPU_PYTHON := $(if $(wildcard .venv/installed),$(BIN)/python,$(PYTHON))
IN_TREE := cd $(TREE) && PYTHONPATH=$(CURDIR)/$(TREE) \
	$(if $(wildcard build/weights),HF_HUB_CACHE=$(CURDIR)/build/weights HF_HUB_OFFLINE=1)
OUT ?= runs/gpu-check
RESULTS := $(abspath $(OUT))
GPU_DATA := $(abspath $(or $(DATA),$(TREE)/synthetic))
WHEATEDGE := $(IN_TREE) $(GPU_PYTHON) -m wheatedge
STEPS ?= tests sanitizer loader latency train

gpu-check: tree
	@nvidia-smi -L || { echo "make gpu-check needs an NVIDIA GPU."; exit 1; }
	mkdir -p "$(RESULTS)"
	$(if $(wildcard build/wheels/*.whl),$(GPU_PYTHON) -m pip install --quiet --no-deps --no-index \
		--target $(TREE) build/wheels/*.whl)
	$(if $(DATA),,$(IN_TREE) $(GPU_PYTHON) -c "from wheatedge.data.synthetic import *; \
		write_synthetic_dataset('synthetic', size=1024)")
ifneq ($(filter tests,$(STEPS)),)
	@# These two have no GPU tests, and cannot be imported without the geo extra.
	$(IN_TREE) $(GPU_PYTHON) -m pytest -m gpu tests/ --ignore tests/trial --ignore tests/docs
endif
ifneq ($(filter sanitizer,$(STEPS)),)
	@# cuda-bindings asks the driver for functions that it lacks. Python raises any other API error.
	$(IN_TREE) sh -ec 'for tool in memcheck racecheck; do compute-sanitizer --tool $$tool \
		--report-api-errors no --error-exitcode 1 $(GPU_PYTHON) -m pytest -m gpu tests/kernels; done'
endif
ifneq ($(filter loader,$(STEPS)),)
	$(WHEATEDGE) bench loader-parts "$(GPU_DATA)" --json > "$(RESULTS)/loader-parts.json"
	$(WHEATEDGE) bench loader "$(GPU_DATA)" --cached --json > "$(RESULTS)/loader.json"
endif
ifneq ($(filter latency,$(STEPS)),)
	$(WHEATEDGE) doctor
	$(IN_TREE) sh -c 'if $(GPU_PYTHON) -c "import tensorrt, pycuda" 2>/dev/null; then $(GPU_PYTHON) -m wheatedge \
		bench latency bundled wh-detr-l --target tensorrt --precisions fp16,int8 --overwrite \
		--out "$(RESULTS)"; else echo "No engine is timed without tensorrt and pycuda."; fi'
endif
ifneq ($(filter train,$(STEPS)),)
	$(WHEATEDGE) train "$(GPU_DATA)" --minutes 1 --out "$(RESULTS)/train" --overwrite
endif
