// A platform is a kind of device that a plugin brings: its memory, and the copies to and from it.

/**
 * `Device` and `Memory` are whatever the plugin uses for those. A device must do what it is asked in the order of
 * asking, but need not have finished when a call returns: only `copyToHost` is waited for.
 */
export interface Platform<Device = unknown, Memory = unknown> {
  /** Both match `[A-Z][A-Z_]*`. The devices are named `/device:TYPE:0` and so on. */
  readonly name: string;
  readonly type: string;
  /** By default 1. */
  readonly deviceCount?: number;
  /** Called for each context. */
  createDevice(index: number): Device;
  /** Called when its context is disposed. It frees whatever memory the device still has. */
  destroyDevice(device: Device): void;
  allocate(device: Device, byteLength: number): Memory;
  deallocate(device: Device, memory: Memory): void;
  /** `bytes` are little-endian and row-major, and the plugin's to keep. */
  copyToDevice(device: Device, bytes: Uint8Array, memory: Memory): void;
  /** Fills `bytes`. If it returns a promise, the device's tensors can be read only by asynchronous calls. */
  copyToHost(device: Device, memory: Memory, bytes: Uint8Array): void | Promise<void>;
  /** Copies between two devices of the platform. By default that goes through the host. */
  copyBetween?(from: Device, source: Memory, to: Device, target: Memory): void;
}
