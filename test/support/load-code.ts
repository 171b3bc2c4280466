/** Assembles kernels, and loads them as one group. */
export const loadCode = (machine, codes) => machine.load(codes.map((code) => machine.assemble(code)));
