export { type ErrorCode, MillraceError } from "./core/errors.ts";
export { configureHttp, type HttpOptions } from "./io/http-request.ts";
export { mountOpenDal, type OpenDalOptions } from "./io/mount.ts";
export { configureS3, type S3Options } from "./io/s3.ts";
