// Draws the loss on a logarithmic scale: each step faintly, and a running mean over it.

const GRID_LOSSES = [0.01, 0.1, 1];
const [LOWEST_LOSS, HIGHEST_LOSS] = [0.004, 3];
const FEWEST_STEPS_SHOWN = 100;
const SMOOTHING = 0.85;
const LABEL_WIDTH = 36;
const GREY = "#7f929b";

function smoothed(losses: readonly number[]): number[] {
  let [sum, weight] = [0, 0];
  return losses.map((loss) => {
    sum = SMOOTHING * sum + loss;
    weight = SMOOTHING * weight + 1;
    return sum / weight;
  });
}

export function drawCurve(canvas: HTMLCanvasElement, losses: readonly number[]): void {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d") as CanvasRenderingContext2D;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const xOf = (step: number): number =>
    LABEL_WIDTH + ((width - LABEL_WIDTH) * step) / Math.max(losses.length, FEWEST_STEPS_SHOWN);
  const yOf = (loss: number): number =>
    (height * Math.log(HIGHEST_LOSS / Math.max(loss, LOWEST_LOSS))) / Math.log(HIGHEST_LOSS / LOWEST_LOSS);

  Object.assign(pen, { font: "12px system-ui", fillStyle: GREY, textAlign: "right", textBaseline: "middle" });
  for (const loss of GRID_LOSSES) pen.fillText(String(loss), LABEL_WIDTH - 8, yOf(loss));
  pen.globalAlpha = 0.25;
  for (const loss of GRID_LOSSES) pen.fillRect(LABEL_WIDTH, Math.round(yOf(loss)), width, 1);

  const stroke = (values: readonly number[], lineWidth: number, globalAlpha: number): void => {
    Object.assign(pen, { lineWidth, globalAlpha, lineJoin: "round", strokeStyle: getComputedStyle(canvas).color });
    pen.beginPath();
    for (const [step, loss] of values.entries()) pen.lineTo(xOf(step), yOf(loss));
    pen.stroke();
  };
  stroke(losses, 1, 0.3);
  stroke(smoothed(losses), 2.5, 1);
}
