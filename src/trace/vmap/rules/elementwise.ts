// Ops that treat each element, or each of their last axes' vectors and matrices, on its own.

import { range } from "../../../core/arrays.ts";
import { toTensor } from "../../../core/convert.ts";
import { call } from "../../../core/dispatch.ts";
import { widenedHalf } from "../../../core/dtype.ts";
import type { Tensor } from "../../../core/tensor.ts";
import { channelAxisOf } from "../../../ops/nn/support.ts";
import { prefixed, withRowRank } from "../batch.ts";
import { asRows, type ExampleValues, isMapped } from "../mapped.ts";
import { again, type BatchingRules, leading, type MappedCall, rankOf, sameRule, withRowsAt } from "../rule.ts";

/** Operands that broadcast against each other as each example's do. A shared one is not copied. */
export function aligned(inputs: readonly ExampleValues[]): Tensor[] {
  const rank = Math.max(...inputs.map(rankOf));
  return inputs.map((x) => (isMapped(x) ? withRowRank(x.tensor, rank) : x.tensor));
}

export const broadcasting = (mapped: MappedCall): Tensor[] => again(mapped, aligned(mapped.inputs));

/** For an op whose operands have one shape, or are scalars. */
function withScalars(mapped: MappedCall): Tensor[] {
  const rows = aligned(mapped.inputs.map((x) => asRows(mapped.batch.rows(x))));
  const shape = call("Shape", [rows[mapped.inputs.map(rankOf).findIndex((rank) => rank > 0)] ?? rows[0]]);
  return again(
    mapped,
    rows.map((x) => call("BroadcastTo", [x, shape])),
  );
}

/** Its condition is a scalar, or lines up with the first axis. */
function select({ batch, inputs: [condition, ...choices] }: MappedCall): Tensor[] {
  const added = range(rankOf(condition), rankOf(choices[0]));
  const spread = added.reduce((x) => x.expandDims(-1), batch.rows(condition));
  return [call("SelectV2", [spread, ...choices.map(({ tensor }) => tensor)])];
}

function addBias(mapped: MappedCall): Tensor[] {
  const [value, bias] = mapped.inputs;
  const later = range(channelAxisOf(rankOf(value), mapped.attrs.data_format as string) + 1, rankOf(value));
  const spread = { ...bias, tensor: later.reduce((x) => x.expandDims(-1), bias.tensor) };
  return [call("Add", aligned([value, spread]))];
}

function sumToBias({ attrs, inputs: [dy] }: MappedCall): Tensor[] {
  const channels = channelAxisOf(rankOf(dy), attrs.data_format as string);
  return [dy.tensor.sum({ axis: range(1, rankOf(dy) + 1).toSpliced(channels, 1) })];
}

function halfSumOfSquares({ inputs: [x] }: MappedCall): Tensor[] {
  const { dtype } = x.tensor;
  const squares = x.tensor.cast(widenedHalf(dtype)).square();
  const sums = squares.sum({ axis: range(1, rankOf(x) + 1) });
  return [sums.mul(toTensor(0.5, sums.dtype)).cast(dtype)];
}

/** One draw of a larger shape gives each example numbers of its own. */
function drawForAll(mapped: MappedCall): Tensor[] | undefined {
  const inputs = withRowsAt(mapped, []);
  return inputs && again(mapped, inputs.with(0, prefixed(mapped.batch.size, inputs[0])));
}

export const elementwiseRules = (): BatchingRules => ({
  ...sameRule("SelectV2 Complex", broadcasting),
  ...sameRule("Equal NotEqual", (mapped) => (mapped.attrs.incompatible_shape_error ? broadcasting(mapped) : undefined)),
  ...sameRule("ClipByValue Betainc StringJoin", withScalars),
  ...sameRule(
    `Cast Bitcast Real Imag Angle ComplexAbs Conj LeakyRelu LeakyReluGrad OnesLike CheckNumerics CheckNumericsV2 Cross
    Bucketize FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient ApproximateEqual Softmax LogSoftmax TopK TopKV2 NthElement
    RGBToHSV HSVToRGB MatrixDiag MatrixDiagPart MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3 MatrixBandPart Lu Cholesky Qr
    Svd SelfAdjointEigV2 MatrixInverse MatrixSolve MatrixDeterminant LogMatrixDeterminant MatrixSquareRoot TridiagonalMatMul
    TridiagonalSolve FFT IFFT RFFT IRFFT FFT2D IFFT2D RFFT2D IRFFT2D FFT3D IFFT3D RFFT3D IRFFT3D AsString StringToNumber
    StringLength StringStrip StringLower StringUpper StringToHashBucket StringToHashBucketFast StringToHashBucketStrong
    StaticRegexFullMatch StaticRegexReplace`,
    leading(),
  ),
  ...sameRule(
    `MatrixDiagV2 MatrixDiagV3 MatrixDiagPartV2 MatrixDiagPartV3 AdjustHue AdjustSaturation AdjustContrastv2 RegexFullMatch
    RegexReplace FakeQuantWithMinMaxVars`,
    leading(0),
  ),
  ...sameRule("MatrixTriangularSolve BandedTriangularSolve", (mapped) =>
    again(mapped, aligned(mapped.inputs.map((x) => asRows(mapped.batch.rows(x))))),
  ),
  ...sameRule(
    "RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal RandomGamma RandomPoissonV2",
    drawForAll,
  ),
  ...sameRule("BiasAdd BiasAddV1", addBias),
  MatrixSolveLs: leading(0, 1),
  LookupTableFindV2: (mapped) => (rankOf(mapped.inputs[2]) === 0 ? leading(1)(mapped) : undefined),
  Select: select,
  BiasAddGrad: sumToBias,
  L2Loss: halfSumOfSquares,
});
