version: v2
plugins:
  - local: protoc-gen-es
    out: src/core/proto
    opt: [target=ts, import_extension=ts]
