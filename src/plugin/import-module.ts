// In a browser, a plugin's path is a URL, which may be relative to the page.

export async function importModule(path: string | URL): Promise<object> {
  return import(new URL(path, globalThis.location?.href).href);
}
