// One bucket of S3 as an object store.

import { hasCode, invalidArgument, MillraceError } from "../core/errors.ts";
import { changedWhileRead, missing } from "./failures.ts";
import type { ObjectStore, Precondition, StoredObject, Upload } from "./object-store.ts";
import { TransientError } from "./retry.ts";
import type { S3Connection } from "./s3-client.ts";

/** Deleting the parts of a failed upload holds up the report of that failure. */
const TIDYING_MS = 2000;

const DIRECTORY: StoredObject = { size: 0, modifiedNs: 0n, isDirectory: true, etag: undefined, version: undefined };

const headersFor = ({ etag, isAbsent }: Precondition) => ({ IfMatch: etag, IfNoneMatch: isAbsent ? "*" : undefined });

const withoutRoot = (prefix: string): string => (prefix === "/" ? "" : prefix);

export function createS3Store(call: S3Connection, Bucket: string): ObjectStore {
  if (!/^[\w.-]+$/.test(Bucket)) {
    throw invalidArgument('a bucket\'s name has only letters, digits, ".", "-" and "_". Keys go to configureS3.');
  }

  const read: ObjectStore["read"] = (Key, { offset, length, etag }, signal) =>
    call(async (s3, options) => {
      const range = `${offset}-${offset + length - 1}`;
      const answer = await s3.getObject({ Bucket, Key, Range: `bytes=${range}`, IfMatch: etag }, options);
      // Not every store heeds the condition.
      if (etag && answer.ETag && answer.ETag !== etag) throw changedWhileRead();
      const start = Number(/^bytes (\d+)-/.exec(answer.ContentRange ?? "")?.[1] ?? 0);
      if (start !== offset || (answer.ContentLength ?? 0) > length) {
        throw new MillraceError("UNAVAILABLE", "the server ignored a range");
      }
      const bytes = await answer.Body?.transformToByteArray();
      if (!bytes?.length) throw new TransientError("UNAVAILABLE", `the server sent no bytes at ${offset}`);
      return bytes;
    }, signal);

  async function statObject(Key: string, signal: AbortSignal | undefined): Promise<StoredObject> {
    try {
      const head = await call((s3, options) => s3.headObject({ Bucket, Key }, options), signal);
      return {
        size: head.ContentLength ?? 0,
        modifiedNs: BigInt(head.LastModified?.getTime() || 0) * 1_000_000n,
        isDirectory: false,
        etag: head.ETag || undefined,
        version: head.ETag || head.LastModified?.toJSON(),
      };
    } catch (error) {
      // The answer to a HEAD has no body. That to a GET says whether the token, the region or the rights are wrong.
      if (hasCode(error, "INVALID_ARGUMENT", "PERMISSION_DENIED")) await read(Key, { offset: 0, length: 1 }, signal);
      throw error;
    }
  }

  async function statDirectory(prefix: string, signal: AbortSignal | undefined): Promise<StoredObject> {
    const request = { Bucket, Prefix: withoutRoot(prefix), Delimiter: "/", MaxKeys: 1 };
    const page = await call((s3, options) => s3.listObjectsV2(request, options), signal);
    if (prefix === "/" || page.Contents?.length || page.CommonPrefixes?.length) return DIRECTORY;
    // A page can be empty although more follow, as when it covers only deleted versions.
    if (page.IsTruncated && (await list(prefix, signal)).length > 0) return DIRECTORY;
    throw missing();
  }

  async function list(prefix: string, signal: AbortSignal | undefined): Promise<string[]> {
    const keys: string[] = [];
    let ContinuationToken: string | undefined;
    do {
      const request = { Bucket, Prefix: withoutRoot(prefix), Delimiter: "/", ContinuationToken };
      const page = await call((s3, options) => s3.listObjectsV2(request, options), signal);
      for (const { Key } of page.Contents ?? []) if (Key) keys.push(Key);
      for (const { Prefix } of page.CommonPrefixes ?? []) if (Prefix) keys.push(Prefix);
      const next = page.IsTruncated === false ? undefined : page.NextContinuationToken;
      if (page.IsTruncated && (!next || next === ContinuationToken)) {
        throw new MillraceError("UNAVAILABLE", "the store cut a listing short, and did not say where it goes on");
      }
      ContinuationToken = next;
    } while (ContinuationToken);
    return keys;
  }

  async function startUpload(Key: string, signal: AbortSignal | undefined): Promise<Upload> {
    const { UploadId } = await call((s3, options) => s3.createMultipartUpload({ Bucket, Key }, options), signal);
    const upload = { Bucket, Key, UploadId };
    const Parts: { PartNumber: number; ETag: string | undefined }[] = [];
    return {
      async add(Body) {
        const PartNumber = Parts.length + 1;
        const { ETag } = await call((s3, options) => s3.uploadPart({ ...upload, PartNumber, Body }, options), signal);
        Parts.push({ PartNumber, ETag });
      },
      async finish(condition) {
        const request = { ...upload, MultipartUpload: { Parts }, ...headersFor(condition) };
        await call((s3, options) => s3.completeMultipartUpload(request, options), signal);
      },
      async abort() {
        await call((s3, options) => s3.abortMultipartUpload(upload, options), AbortSignal.timeout(TIDYING_MS));
      },
    };
  }

  return {
    checksEtags: true,
    stat: (key, signal) => (key.endsWith("/") ? statDirectory : statObject)(key, signal),
    list,
    read,
    async put(Key, Body, condition, signal) {
      await call((s3, options) => s3.putObject({ Bucket, Key, Body, ...headersFor(condition) }, options), signal);
    },
    startUpload,
    async delete(Key, { etag }, signal) {
      await call((s3, options) => s3.deleteObject({ Bucket, Key, IfMatch: etag }, options), signal);
    },
  };
}
