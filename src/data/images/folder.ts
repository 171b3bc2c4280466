// The source for a folder of images, as Keras's `image_dataset_from_directory`.

import { invalidArgument, locatingAsync } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { checkConcreteShape } from "../../core/shape.ts";
import * as io from "../../io/index.ts";
import type { PathLike } from "../../io/paths.ts";
import { checkResizing, RESIZE_RULES, type ResizeOptions } from "../../ops/image/resize-methods.ts";
import type { Dataset } from "../dataset.ts";
import { from } from "../sources.ts";
import { decoded, type LabelledImage } from "./decoding.ts";
import { type LabelledFile, listImages } from "./listing.ts";
import type { ImageRequest } from "./pixels.ts";

/** For `imageFolder`. `method` and `antialias` are those of `tf.image.resize`. */
export interface ImageFolderOptions extends ResizeOptions {
  /** The height and width to which every image is stretched. [256, 256] by default. */
  size?: readonly [height: number, width: number];
  /** 1 for grey, 3 for RGB or, from PNG files, 4 for RGBA. 3 by default. */
  channels?: 1 | 3 | 4;
  /** The folders to read, in the order of their labels. By default all, sorted by name. */
  classNames?: readonly string[];
  /** Whether `training` has a new order in each epoch. True by default. */
  shuffle?: boolean;
  /** Decides the split and the shuffles. By default that of the shuffles is drawn from `tf.random`. */
  seed?: number;
  /** The share of the files that goes to `validation`, chosen at random. It needs a `seed`. */
  validationSplit?: number;
}

/** What `imageFolder` gives. */
export interface ImageFolder {
  /** The name of each label. */
  readonly classNames: readonly string[];
  /** All the images, but for those of `validation`. */
  readonly training: Dataset<LabelledImage>;
  /** Those that `validationSplit` set aside, never shuffled. */
  readonly validation: Dataset<LabelledImage>;
  /** The files of each, in the order that they have without a shuffle. */
  readonly files: { readonly training: readonly LabelledFile[]; readonly validation: readonly LabelledFile[] };
}

const isSide = is.integer(1).accepts;

const FOLDER_RULES = {
  size: is.satisfying("[height, width]", (size) => Array.isArray(size) && size.length === 2 && size.every(isSide)),
  channels: is.oneOf([1, 3, 4]),
  classNames: is.satisfying(
    "an array of different names",
    (names) => Array.isArray(names) && names.every(is.name.accepts) && new Set(names).size === names.length,
  ),
  shuffle: is.flag,
  seed: is.integer(),
  validationSplit: is.number({ above: 0, below: 1 }),
  ...RESIZE_RULES,
};

const imagesOf = (files: Dataset<LabelledFile>, request: ImageRequest): Dataset<LabelledImage> =>
  files.followedBy("decode", (open, epoch) => decoded(open(epoch), request));

async function split(files: LabelledFile[], share: number, seed: number | undefined): Promise<ImageFolder["files"]> {
  const count = Math.floor(share * files.length);
  if (count === 0) throw invalidArgument(`a validationSplit of ${share} takes none of the ${files.length} images.`);
  const chosen = new Set(await from(files).shuffle(Infinity, { seed }).take(count).toArray());
  return { training: files.filter((file) => !chosen.has(file)), validation: files.filter((file) => chosen.has(file)) };
}

/** Lists a folder that has a folder of JPEG and PNG files for each class. They are decoded in other threads, as they are needed. */
export async function imageFolder(
  folder: PathLike,
  options: ImageFolderOptions = {},
  ...surplus: []
): Promise<ImageFolder> {
  checkNoSurplus("imageFolder", surplus);
  const {
    size = [256, 256],
    channels = 3,
    shuffle = true,
    seed,
    validationSplit,
  } = checkOptions("imageFolder", options, FOLDER_RULES);
  const request: ImageRequest = {
    shape: [size[0], size[1], channels],
    resizing: checkResizing("imageFolder", options),
  };
  return locatingAsync("imageFolder", async () => {
    checkConcreteShape(request.shape);
    if (validationSplit && seed === undefined) {
      throw invalidArgument("give a seed with validationSplit, so that every run and rank sets the same images aside.");
    }
    if (seed !== undefined && !shuffle && !validationSplit) {
      throw invalidArgument("seed decides the shuffle and the split, but there is neither.");
    }
    const { classNames, files: all } = await listImages(io.toPath(folder), options.classNames);
    const files = validationSplit ? await split(all, validationSplit, seed) : { training: all, validation: [] };
    const training = from([...files.training]);
    return {
      classNames,
      training: imagesOf(shuffle ? training.shuffle(Infinity, { seed }) : training, request),
      validation: imagesOf(from([...files.validation]), request),
      files,
    };
  });
}
