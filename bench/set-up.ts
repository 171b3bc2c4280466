// Installs the peers and exports the models, once, beside the peers of the interop tests.

import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { npmPackages, peerFile, peerProgram, peersFolder, tensorflowPython } from "../scripts/peers.ts";
import type { PeerName } from "./cases.ts";

const NPM_PEERS = ["onnxruntime-node@1.30", "@tensorflow/tfjs@4.22", "@tensorflow/tfjs-backend-wasm@4.22"];
const WEBGPU_PEERS = ["@tensorflow/tfjs@4.22", "@tensorflow/tfjs-backend-webgpu@4.22"];
const OPENVINO = ["libopenvino=2026.4", "libopenvino-intel-cpu-plugin", "libopenvino-tensorflow-frontend"];
const BUILT = ".cache/bench";

export const modelsFolder = join(peersFolder, "models");
/** The same models with weights that repeat, which are small enough to take to a machine with a GPU. */
export const gpuModelsFolder = join(peersFolder, "repeating-models");
/** A prime, so that the repeats line up with no row or tile. */
const WEIGHT_PERIOD = 1021;

export function once(folder: string, step: string, command: () => readonly string[]): void {
  const marker = join(folder, `${step}.done`);
  if (existsSync(marker)) return;
  mkdirSync(folder, { recursive: true });
  const [program, ...args] = command();
  execFileSync(program, args, { stdio: ["ignore", 2, 2] });
  writeFileSync(marker, "");
}

export function exportModels(folder = modelsFolder): void {
  const period = folder === gpuModelsFolder ? [String(WEIGHT_PERIOD)] : [];
  once(folder, "saved-models", () => [tensorflowPython(), "bench/export/saved_models.py", folder, ...period]);
}

export function exportOpenModels(): void {
  once(modelsFolder, "open-models", () => [tensorflowPython(), "bench/export/open_models.py", modelsFolder]);
}

export function exportMoreModels(): void {
  once(modelsFolder, "more-models", () => [tensorflowPython(), "bench/export/more_models.py", modelsFolder]);
}

export const torchPython = (): string =>
  peerProgram("torch", ["python=3.11", "pytorch-cpu", "torchvision", "onnx"], "python");

export function exportTwins(): void {
  once(modelsFolder, "twins-by-batch", () => [torchPython(), "-m", "bench.export.onnx_twins", modelsFolder]);
}

/** Node peers run as plain JavaScript, so that a TypeScript loader does not add to their start-up. */
export function nodeCommand(name: string, peer: string): string[] {
  const entryPoints = { [peer]: `bench/peers/${name}.ts` };
  buildSync({
    entryPoints,
    outdir: BUILT,
    outExtension: { ".js": ".mjs" },
    splitting: true,
    bundle: true,
    format: "esm",
    platform: "node",
    packages: "external",
    external: ["millrace", "#*"],
  });
  return [process.execPath, join(BUILT, `${peer}.mjs`)];
}

/** The folder of the npm packages that a peer needs, or its library, if it needs any. */
export function packagesOf(peer: PeerName): string {
  if (peer === "openvino") return peerFile("openvino", OPENVINO, "lib/libopenvino_c.so.2640");
  if (peer === "onnxruntime-web") return npmPackages("onnxruntime-web-1.30", ["onnxruntime-web@1.30"]);
  if (peer === "tfjs-webgpu") return npmPackages("tfjs-webgpu-4.22", WEBGPU_PEERS);
  return peer === "onnxruntime" || peer.startsWith("tfjs") ? npmPackages("bench-packages", NPM_PEERS) : "";
}

/** The command that starts a peer, after whatever set-up it needs. */
export function commandOf(peer: PeerName): string[] {
  if (peer === "machine") return nodeCommand("machine", peer);
  if (peer.startsWith("millrace")) return nodeCommand("millrace", peer);
  if (peer.startsWith("tensorflow")) return [tensorflowPython(), "bench/peers/tensorflow_peer.py"];
  if (peer === "openvino") return [tensorflowPython(), "bench/peers/openvino_peer.py"];
  if (peer.startsWith("tfjs")) return nodeCommand("tfjs", peer);
  // It is the machine's own, since a build for CUDA is several gigabytes.
  if (peer === "pytorch-cuda") return ["python3", "bench/peers/torch_peer.py"];
  exportTwins();
  return nodeCommand("onnxruntime", peer);
}
