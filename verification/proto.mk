GRPCURL_VERSION := 1.9.3
GRPCURL := $(TOOLS)/grpcurl/bin/grpcurl
NODE_EXAMPLE := examples/langgraph-js
# The oldest release that the sidecar extra allows, and the newest of each major version.
PROTOBUF_VERSIONS := 5.26.0 5.* 6.* 7.*

.PHONY: proto check-protobuf other-languages

proto: .venv/with-test
	$(BIN)/python -m grpc_tools.protoc -Ikernel --descriptor_set_out=kernel/effectgate/sidecar/gate.binpb effectgate/sidecar/gate.proto

check-protobuf: .venv/with-test
	set -ef; for version in $(PROTOBUF_VERSIONS); do \
	    folder=$(TOOLS)/protobuf-$${version%.\*}; \
	    test -d $$folder || $(BIN)/python -m pip install --quiet --no-deps --target $$folder protobuf==$$version; \
	    PYTHONPATH=$$folder EFFECTGATE_PROTOBUF=$${version%\*} $(BIN)/pytest -q --noconftest tests/sidecar/test_schema.py -k "not stale"; \
	done

# What tests/sidecar/test_other_languages.py needs. Node 20 or later must be on PATH.
other-languages: $(GRPCURL) $(NODE_EXAMPLE)/node_modules

$(GRPCURL):
	micromamba create --yes --quiet --prefix $(TOOLS)/grpcurl --channel conda-forge grpcurl=$(GRPCURL_VERSION)

$(NODE_EXAMPLE)/node_modules: $(NODE_EXAMPLE)/package.json
	cd $(NODE_EXAMPLE) && npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	@touch $@
