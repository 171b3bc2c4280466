// Rewrites of the built code that change nothing but its size in an application's bundle.

// A namespace such as `tf.image`, and a library's enum, are filled by a statement, which a bundler has to keep. As
// expressions that are marked pure, they go if they are unused.
const NAMESPACE = /^var (\w+) = \{\};\n(__export\(\1, \{\n[\s\S]*?^\}\);)/gm;
const ENUM = /^var (\w+);\n\(function\((\w+)\) \{\n([\s\S]*?)^\}\)\(\1 \|\| \(\1 = \{\}\)\);/gm;
/** A table of rules for options reads properties of `is`, which a bundler takes for effects. */
const RULES = /^var ((?:\w+_)?(?:RULES|OPTIONS)\d*) = (\{.*\}|\{\n(?: .*\n)*\});$/gm;
const RULE = /^var (\w+) = (?=is\.\w+\()/gm;
/** So it does with the static fields of a class, where they read properties. */
const CLASS = /^var (\w+) = (class\b.*\{\n(?: .*\n)*? {2}static \w+ = \w+\.\w+;\n(?: .*\n)*\});$/gm;
/** Base64 hides the repeated names in a schema from gzip. */
const SCHEMA = /\bfileDesc\("([\w+/=]+)"/g;

export function rewriteForBundlers(code: string): string {
  return code
    .replace(NAMESPACE, "var $1 = /* @__PURE__ */ (($1) => {\n$2\nreturn $1;\n})({});")
    .replace(ENUM, "var $1 = /* @__PURE__ */ (($2) => {\n$3return $2;\n})({});")
    .replace(RULES, "var $1 = /* @__PURE__ */ (() => ($2))();")
    .replace(RULE, "$&/* @__PURE__ */ ")
    .replace(CLASS, "var $1 = /* @__PURE__ */ (() => $2)();")
    .replace(SCHEMA, (_, base64) => `fileDesc(/* @__PURE__ */ btoa(${JSON.stringify(atob(base64))})`);
}
