// The preprocessing layers that `millrace/nn` exports.

export {};
