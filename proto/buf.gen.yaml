version: v2
plugins:
  - local: protoc-gen-es
    out: src/proto
    opt: [target=ts, import_extension=ts]
