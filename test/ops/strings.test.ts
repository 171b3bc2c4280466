import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import * as tf from "millrace";

const { strings } = tf;
const bytes = (text) => tf.tensor([Buffer.from(text, "latin1")], { dtype: "string" });
const latin1 = async (x) => Buffer.from((await x.data())[0]).toString("latin1");
const refusal = (message) => ({ code: "INVALID_ARGUMENT", message });

test("hashes agree with TensorFlow at every length from 0 to 300", () => {
  const inputs = Array.from({ length: 301 }, (_, length) =>
    Uint8Array.from({ length }, (_, at) => at * 131 + length * 7 + ((at * at) >> 2)),
  );
  const x = tf.tensor(inputs, { dtype: "string" });
  const buckets = 2n ** 63n - 1n;
  const digest = (hashes) => hashes.toArray().reduce((a, b) => a ^ b);
  // Each number is the exclusive or of the 301 buckets that TensorFlow 2.19 gave.
  assert.equal(digest(tf.executeOp("StringToHashBucket", [x], { num_buckets: buckets })[0]), 8506585513715834863n);
  assert.equal(digest(strings.toHashBucketFast(x, buckets)), 7202801259140511310n);
  assert.equal(
    digest(strings.toHashBucketStrong(x, buckets, [2n ** 63n - 1n, -(2n ** 62n) - 1n])),
    6655166699317772175n,
  );
});

test("numbers are written as printf writes them", () => {
  assert.deepEqual(strings.asString([0.5, 1.5, 2.5, -0], { precision: 0 }).toArray(), ["0", "2", "2", "-0"]);
  assert.deepEqual(strings.asString([1e20, 1e-5, 2.5], { shortest: true }).toArray(), ["1e+20", "1e-05", "2.5"]);
  assert.equal(strings.asString(1e20).item(), "100000002004087734272.000000");
  assert.equal(strings.asString(-1n, { width: 4, fill: "0" }).item(), "-001");
  assert.equal(strings.format("x = {}", [[1, 2, 3]], { summarize: 1 }).item(), "x = [1 ... 3]");
});

test("every double survives being written and read", () => {
  const roundTrip = (x) => {
    const text = strings.asString(Float64Array.of(x), { shortest: true, precision: 17 });
    assert.deepEqual(strings.toNumber(text, { dtype: "float64" }).toArray(), [x]);
  };
  fc.assert(fc.property(fc.double(), roundTrip), { seed: 1 });
});

test("integers are read exactly, or refused", () => {
  assert.equal(strings.toNumber(" 9007199254740993 ", { dtype: "int64" }).item(), 9007199254740993n);
  assert.throws(() => strings.toNumber("2147483648", { dtype: "int32" }), refusal(/"2147483648" is not a valid int32/));
  assert.throws(() => strings.toNumber(""), refusal(/"" is not a valid float32/));
});

test("strings are measured, cut and joined", () => {
  assert.deepEqual([strings.length("aé").item(), strings.length("aé", { unit: "UTF8_CHAR" }).item()], [3, 2]);
  assert.equal(strings.substr("aéc", -2, 1, { unit: "UTF8_CHAR" }).item(), "é");
  assert.equal(strings.upper(strings.strip(" é-a\n")).item(), "é-A");
  assert.equal(strings.lower("É", { encoding: "utf-8" }).item(), "é");
  const joined = strings.join([["a", "b"], "c"], { separator: "-" });
  assert.equal(strings.reduceJoin(joined.reshape([1, 2]), { separator: " " }).item(), "a-c b-c");
  assert.equal(strings.decodeBase64(strings.encodeBase64("???>")).item(), "???>");
  assert.throws(() => strings.length("a", { units: "BYTE" }), refusal(/unknown option "units"/));
});

test("one string is not taken for a pair of pads", () => {
  const tokens = strings.split(["a b"]);
  assert.deepEqual(strings.ngrams(tokens, 2, { padValues: ["<s>", "</s>"] }).values.toArray(), [
    "<s> a",
    "a b",
    "b </s>",
  ]);
  assert.throws(() => strings.ngrams(tokens, 2, { padValues: "<s>" }), refusal(/padValues must be a pair of strings/));
});

test("a traced split takes any batch, and keeps empty rows", () => {
  const bigrams = tf.function((x) => strings.ngrams(strings.split(x), 2), {
    inputSignature: [{ dtype: "string", shape: [null] }],
  });
  const { values, rowSplits } = bigrams(tf.tensor([" a b  c", "", "d e", ""]));
  assert.deepEqual(values.toArray(), ["a b", "b c", "d e"]);
  assert.deepEqual(rowSplits.toArray(), [0n, 2n, 2n, 3n, 3n]);
  assert.deepEqual(strings.split("a b", { maxSplit: 2 }).values.toArray(), ["a", "b", ""]);
});

// Backtracking would never end.
test("patterns do not backtrack", () => {
  assert.equal(strings.regexFullMatch(`${"a".repeat(20000)}!`, "(a+)+").item(), false);
  assert.throws(() => strings.regexFullMatch("a", "(?=a)"), refusal(/not a valid RE2 pattern/));
});

test("a malformed byte matches nothing, and is kept", async () => {
  assert.equal(await latin1(strings.regexReplace(bytes("a\xffb\xc3\xa9"), ".+", "<\\0>")), "<a>\xff<b\xc3\xa9>");
  assert.equal(await latin1(strings.regexReplace(bytes("a\xffb"), "^|$", "|")), "|a\xffb|");
  assert.equal(strings.regexReplace("baac", "a*", "x").item(), "xbxcx");
});

test("text survives being decoded and encoded", () => {
  const text = ["aé€😀", ""];
  assert.deepEqual(strings.unicodeEncode(strings.unicodeDecode(text, "UTF-8"), "UTF-8").toArray(), text);
  assert.deepEqual(strings.unicodeDecode(bytes("\xe2\x82a"), "UTF-8").values.toArray(), [0xfffd, 97]);
  assert.throws(() => strings.unicodeDecode(bytes("a\xff"), "UTF-8", { errors: "strict" }), refusal(/at byte 1/));
});

test("adding strings has the limit of joining them, and scattering many onto one place is quick", () => {
  const half = tf.tensor([new Uint8Array(2 ** 27 + 1)], { dtype: "string" });
  assert.throws(() => tf.executeOp("Add", [half, half]), { code: "RESOURCE_EXHAUSTED" });
  const count = 100_000;
  const joined = tf.scatterNd(tf.zeros([count, 1], { dtype: "int32" }), tf.fill([count], "ab"), [2]);
  assert.deepEqual(joined.toArray(), ["ab".repeat(count), ""]);
});

test("a pattern of one class replaces as it does within a group, which takes the general way", () => {
  const texts = tf.tensor(["", "  a-b,,c  ", "[x]^\\_\n\t9", "é,é  ü", "AAbbAA"]);
  const classes = ["[!-/]", "[^a-z]", "\\s", "\\W", "[[:punct:]]", "[\\]\\[^]", " ", "\\-", "[\\pL]"];
  for (const pattern of classes.flatMap((one) => [one, `${one}+`])) {
    const replace = (text) =>
      tf.executeOp("StaticRegexReplace", [texts], { pattern: text, rewrite: "<>" })[0].toArray();
    assert.deepEqual(replace(pattern), replace(`(?:${pattern})`), pattern);
  }
});

test("strings that lie in one buffer give what separate ones do", () => {
  const lines = ["", " Two  Words ", "a,b,,", "Seven77", "x".repeat(16), "y ".repeat(40)];
  const steps = [
    (x) => tf.executeOp("StringLower", [x]),
    (x) => tf.executeOp("StringSplitV2", [x, tf.tensor("")], { maxsplit: 2 }),
    (x) => tf.executeOp("StringSplitV2", [x, tf.tensor(",,")]),
    (x) => tf.executeOp("StringSplit", [x, tf.tensor(", ")], { skip_empty: false }),
    (x) => tf.executeOp("StringJoin", [x, x], { separator: "+" }),
    ...[1000, 2 ** 26, 2 ** 40].map(
      (num_buckets) => (x) => tf.executeOp("StringToHashBucketFast", [x], { num_buckets }),
    ),
  ];
  for (const step of steps) {
    const [flat] = tf.executeOp("StringJoin", [tf.tensor(lines)]);
    assert.ok(flat.storage.flatStrings);
    assert.deepEqual(
      step(flat).map((x) => x.toArray()),
      step(tf.tensor(lines)).map((x) => x.toArray()),
      String(step),
    );
  }
  const bucketsOf = (num_buckets) =>
    tf.executeOp("StringToHashBucketFast", [tf.tensor(lines)], { num_buckets })[0].toArray();
  const count = 2 ** 26 - 5;
  assert.deepEqual(
    bucketsOf(count),
    bucketsOf(count * 1024).map((bucket) => bucket % BigInt(count)),
  );
});
