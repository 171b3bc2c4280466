// test/interop/tensorflow/data.test.ts compares with Keras.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { test } from "node:test";
import * as tf from "millrace";
import * as data from "millrace/data";
import * as io from "../../src/io/index.ts";
import { scratchFolder } from "../io/support.ts";
import { JPEG_FIXTURES } from "../ops/jpeg-answers.ts";
import { writePng } from "../ops/png-writer.ts";
import { linkFolder, NEEDS_FOLDER_LINKS } from "../support/platform.ts";
import { all, count, plain } from "./support.ts";

const PHOTO = readFileSync(join(JPEG_FIXTURES, "2x2-restarts-saturated-22x38.jpg"));
const grey = (level) => writePng({ width: 1, height: 1, samples: [level], colourType: 0 });
const TINY = { size: [1, 1], channels: 1 };

function folderWith(t, files) {
  const folder = scratchFolder(t);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

/** The level of each image is its number. */
const numbered = (t, length) =>
  folderWith(t, Object.fromEntries(count(length).map((at) => [`${at % 2}/${10 + at}.png`, grey(at)])));
const levelsOf = async (images) => (await all(images)).map(({ x }) => x.item());
const sorted = (values) => values.toSorted((a, b) => a - b);

test("classes are sorted folders, stray files are passed over, and pixels are those of decode and resize", async (t) => {
  const strays = [".DS_Store", "README.txt", "cats/Thumbs.db", "cats/._a.jpg", ".git/a.jpg", "__MACOSX/cats/a.jpg"];
  const folder = folderWith(t, {
    ...Object.fromEntries(strays.map((name) => [name, "not an image"])),
    "dogs/old/b.png": grey(7),
    "cats/a.JPG": PHOTO,
  });
  for (const resizing of [{}, { method: "nearest" }, { method: "lanczos3", antialias: true }]) {
    const { classNames, training, files } = await data.imageFolder(folder, {
      size: [5, 4],
      shuffle: false,
      ...resizing,
    });
    assert.deepEqual(classNames, ["cats", "dogs"]);
    assert.deepEqual(
      files.training.map(({ path, label }) => `${basename(path)} ${label}`),
      ["a.JPG 0", "b.png 1"],
    );
    const [batch] = await training.batch(2).toArray();
    const expected = [PHOTO, grey(7)].map((file) =>
      tf.image.resize(tf.image.decodeImage(file, { channels: 3 }), [5, 4], resizing),
    );
    assert.deepEqual(plain(batch), { x: plain(expected), y: [0, 1] });
    assert.deepEqual([batch.x.dtype, batch.y.dtype], ["float32", "int32"]);
  }
  const { training } = await data.imageFolder(folder, { ...TINY, classNames: ["dogs"] });
  assert.deepEqual(plain(await training.toArray()), [{ x: [[[7]]], y: 0 }]);
});

test("the split is decided by the seed, and each epoch has its own order", async (t) => {
  const folder = numbered(t, 12);
  const open = (seed) => data.imageFolder(folder, { ...TINY, validationSplit: 0.3, seed });
  const { training, validation } = await open(1);
  const [first, second, held] = [await levelsOf(training), await levelsOf(training), await levelsOf(validation)];
  assert.equal(held.length, 3);
  assert.deepEqual(sorted([...first, ...held]), count(12));
  assert.deepEqual(sorted(second), sorted(first));
  assert.notDeepEqual(second, first);
  const again = await open(1);
  assert.deepEqual(
    [await levelsOf(again.training.forEpoch(1)), await levelsOf(again.validation.forEpoch(1))],
    [second, held],
  );
  assert.notDeepEqual(await levelsOf((await open(2)).validation), held);
  for await (const { x, y } of training) assert.equal(y.item(), x.item() % 2);
  await assert.rejects(open(undefined), /give a seed with validationSplit/);
});

test("ranks that drew different seeds share the images out, and decode only their own", async (t) => {
  const folder = numbered(t, 7);
  let decodings = 0;
  tf.image.registerDecoder(() => ({ data: Uint8Array.of(decodings++) }));
  t.after(() => tf.image.registerDecoder(undefined));
  const shardOf = async (rank) => (await data.imageFolder(folder, TINY)).training.shard(2, rank);
  assert.deepEqual(sorted(await levelsOf(await shardOf(0))), count(4));
  assert.equal((await (await shardOf(1)).skip(1).take(1).toArray()).length, 1);
  assert.equal(decodings, 5);
  tf.image.registerDecoder(undefined);
  assert.deepEqual(sorted([...(await levelsOf(await shardOf(0))), ...(await levelsOf(await shardOf(1)))]), count(7));
});

test("what cannot be read is named by its path", async (t) => {
  const folder = folderWith(t, { "a/1.png": grey(1), "a/2.jpg": PHOTO.subarray(0, -20), "a/3.jpg": "", "b/4.gif": "" });
  const { training } = await data.imageFolder(folder, { ...TINY, classNames: ["a"], shuffle: false });
  assert.deepEqual(await levelsOf(training.take(1)), [1]);
  await assert.rejects(training.toArray(), { code: "INVALID_ARGUMENT", message: /a\/2\.jpg: .*cut short/ });
  await assert.rejects(data.imageFolder(folder), { code: "UNIMPLEMENTED", message: /b\/4\.gif: only JPEG and PNG/ });
  await assert.rejects(data.imageFolder(join(folder, "a")), /a folder of JPEG or PNG files for each class/);
  await assert.rejects(data.imageFolder(folder, { classNames: ["c"] }), /classNames has "c", .* \["a", "b"\]/);
});

test("files of another filesystem give the pixels of resize, at any size and with any channels", async () => {
  const samples = count(3 * 2 * 4).map((at) => (at * 37) % 256);
  const files = { "a.jpg": PHOTO, "b.png": writePng({ width: 3, height: 2, samples, colourType: 6 }) };
  for (const [name, file] of Object.entries(files)) {
    await io.createDirectories(`ram://images/${name[0]}`);
    await io.writeFile(`ram://images/${name[0]}/${name}`, file);
    for (const channels of name === "a.jpg" ? [1, 3] : [1, 3, 4]) {
      for (const size of [
        [1, 1],
        [3, 50],
        [41, 7],
      ]) {
        const { training } = await data.imageFolder("ram://images", { size, channels, classNames: [name[0]] });
        const [{ x }] = await training.toArray();
        assert.deepEqual(plain(x), plain(tf.image.resize(tf.image.decodeImage(file, { channels }), size)));
      }
    }
  }
});

test("links are followed, but not in a circle", NEEDS_FOLDER_LINKS, async (t) => {
  const folder = folderWith(t, { "a/1.png": grey(1) });
  linkFolder(folder, join(folder, "a", "up"));
  linkFolder(folderWith(t, { "2.png": grey(2) }), join(folder, "b"));
  assert.deepEqual(await levelsOf((await data.imageFolder(folder, { ...TINY, shuffle: false })).training), [1, 2]);
});
