export { type ErrorCode, MillraceError } from "./core/errors.ts";
