// Few models are text, so this is imported on demand. The library's own module would bring its writer along.

export { fromText } from "@bufbuild/protobuf/txtpb";
