// The drawing area. It frames a drawing as MNIST frames its digits: fitted into 20 pixels, centred on its mass.

import { PIXELS, SIDE } from "./digits.ts";

const STROKE_WIDTH = 22;
const DIGIT_SIDE = 20;

type Pen = CanvasRenderingContext2D;

const penOf = (canvas: HTMLCanvasElement): Pen => canvas.getContext("2d", { willReadFrequently: true }) as Pen;

function smallCanvas(): HTMLCanvasElement {
  return Object.assign(document.createElement("canvas"), { width: SIDE, height: SIDE });
}

/** How opaque each pixel is, from 0 to 1. */
function inkOf(canvas: HTMLCanvasElement): Float32Array {
  const { data } = penOf(canvas).getImageData(0, 0, canvas.width, canvas.height);
  return Float32Array.from({ length: data.length / 4 }, (_, at) => data[4 * at + 3] / 255);
}

/** The centre of mass and the extent of the ink along one axis. */
function spread(ink: Float32Array, coordinateOf: (pixel: number) => number): { centre: number; extent: number } {
  let [mass, moment, lowest, highest] = [0, 0, Number.POSITIVE_INFINITY, 0];
  for (const [pixel, weight] of ink.entries()) {
    if (weight === 0) continue;
    const coordinate = coordinateOf(pixel);
    mass += weight;
    moment += weight * coordinate;
    lowest = Math.min(lowest, coordinate);
    highest = Math.max(highest, coordinate);
  }
  return { centre: moment / mass, extent: highest - lowest + 1 };
}

export class Pad {
  private readonly pen: Pen;

  constructor(
    private readonly canvas: HTMLCanvasElement,
    private readonly onChange: () => void,
  ) {
    this.pen = Object.assign(penOf(canvas), {
      lineWidth: STROKE_WIDTH,
      lineCap: "round",
      lineJoin: "round",
      strokeStyle: "white",
    });
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.pen.beginPath();
      this.pen.moveTo(...this.pointOf(event));
      this.drawTo(event);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (canvas.hasPointerCapture(event.pointerId)) this.drawTo(event);
    });
  }

  clear(): void {
    this.pen.clearRect(0, 0, this.canvas.width, this.canvas.height);
    this.onChange();
  }

  show(pixels: Float32Array): void {
    const small = smallCanvas();
    const image = new ImageData(SIDE, SIDE);
    for (let at = 0; at < PIXELS; at++) image.data.set([255, 255, 255, 255 * pixels[at]], 4 * at);
    penOf(small).putImageData(image, 0, 0);
    this.pen.clearRect(0, 0, this.canvas.width, this.canvas.height);
    this.pen.drawImage(small, 0, 0, this.canvas.width, this.canvas.height);
    this.onChange();
  }

  /** Undefined while nothing is drawn. */
  pixels(): Float32Array | undefined {
    const { width, height } = this.canvas;
    const ink = inkOf(this.canvas);
    if (!ink.some((weight) => weight > 0)) return undefined;
    const [across, down] = [spread(ink, (pixel) => pixel % width), spread(ink, (pixel) => Math.floor(pixel / width))];
    const scale = DIGIT_SIDE / Math.max(across.extent, down.extent);
    const [left, top] = [across, down].map(({ centre }) => SIDE / 2 - centre * scale);
    const small = smallCanvas();
    Object.assign(penOf(small), { imageSmoothingQuality: "high" }).drawImage(
      this.canvas,
      left,
      top,
      width * scale,
      height * scale,
    );
    return inkOf(small);
  }

  private pointOf({ offsetX, offsetY }: PointerEvent): [number, number] {
    const scale = this.canvas.width / this.canvas.clientWidth;
    return [offsetX * scale, offsetY * scale];
  }

  private drawTo(event: PointerEvent): void {
    const point = this.pointOf(event);
    this.pen.lineTo(...point);
    this.pen.stroke();
    this.pen.beginPath();
    this.pen.moveTo(...point);
    this.onChange();
  }
}
