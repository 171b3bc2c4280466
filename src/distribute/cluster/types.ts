// What users pass to the functions for clusters.

/** A cluster in the form that the variable TF_CONFIG has. */
export interface ClusterConfig {
  /** For each job, the "host:port" of its tasks: a list, or an object whose keys are task indices. */
  cluster: Record<string, readonly string[] | Readonly<Record<number, string>>>;
  /** The task that this process is. Millrace serves nothing at its address. */
  task?: { type: string; index?: number };
}

/** A `ClusterConfig`, the same as JSON text, or the bytes of a ServerDef. */
export type ClusterDescription = ClusterConfig | string | Uint8Array;

/** Certificates and keys are PEM. */
export interface TlsOptions {
  /** The authorities to trust, in place of Node's. */
  ca?: string | Uint8Array;
  /** The client's certificate chain, for servers that ask for one. It goes with `key`. */
  cert?: string | Uint8Array;
  /** The private key of `cert`. */
  key?: string | Uint8Array;
  /** The name that the server's certificate must have, if that is not the host in its address. */
  serverName?: string;
}

/** For every connection to TensorFlow's servers. */
export interface ConnectionOptions {
  /** How long a task may take to come up, or stay silent, before it is UNAVAILABLE. By default 30 seconds. */
  timeoutMs?: number;
  /** Connects with TLS. Without it, nothing is encrypted. */
  tls?: TlsOptions;
}

/** For `connectToCluster`. */
export interface ClusterOptions extends ConnectionOptions {
  /** How long a worker that is alive may take over one request of ops. By default an hour. */
  operationTimeoutMs?: number;
  /** How long the servers keep our tensors after they last heard from this process. By default 10 minutes. */
  keepAliveMs?: number;
  /** Only takes note of the cluster and of this process's place in it. `updateCluster` then adds the workers. */
  localOnly?: boolean;
}
