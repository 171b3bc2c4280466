import assert from "node:assert/strict";
import { test } from "node:test";
import * as data from "millrace/data";
import { writeFile } from "../../src/io/index.ts";
import { count } from "./support.ts";

const PATH = "ram://table.csv";
const columns = { name: "string", mass: "number" };

async function read(content, options = {}) {
  await writeFile(PATH, content);
  return data.csv(PATH, { columns, ...options }).toArray();
}

const masses = async (content, options) => (await read(content, options)).map(({ mass }) => mass);

async function assertRefused(content, message, options) {
  await assert.rejects(read(content, options), (error) => {
    assert.equal(error.code, "INVALID_ARGUMENT");
    assert.ok(error.message.startsWith(`${PATH}: `), error.message);
    assert.match(error.message, message);
    return true;
  });
}

test("a file as people save it reads like a clean one", async () => {
  const expected = [
    { name: "Zoë", mass: 1234.5 },
    { name: "", mass: Number.NaN },
    { name: "Al", mass: -2 },
  ];
  const files = [
    "id,name,mass\n1,Zoë,1234.5\n2,,\n3,Al,-2\n",
    "\ufeffname,mass,id\r\nZoë,1234.5,1\r\n,,2\r\nAl,-2,3",
    "id,name,mass\r1,Zoë,1234.5\n2,,NA\r\n3,Al,-2e0\r",
    "id;name;mass\n1;Zoë;1234,5\n2;;\n3;Al;\u22122\n",
    "id\tname\tmass\n1\tZoë\t1.234,5\n2\t\t\n3\tAl\t-2,0\n",
    "id|name|mass\n1|Zoë|1 234,5\n2||\n3|Al|-2\n",
    '"id","name","mass"\n"1","Zoë","1,234.5"\n"2","",""\n"3","Al","-2"\n',
    'id,name,mass\n1,Zoë,"1234,5"\n2,,\n3,Al,-2\n',
    "sep=:\nid:name:mass\n1:Zoë:1234.5\n2::\n3:Al:-2\n",
    "Mass, by name;;\n\n;;\nid;name;mass\n1;Zoë;1234.5\n;;\n\n2;;\n3;Al;-2\n;;\n",
    'id , Name , MASS\n1 , "Zoë" , 1234.5\n2, , \n3, Al, -2\n',
    "id,name,mass\n1,Zoë,1234.5\n\ufeffid,name,mass\n2,,\n3,Al,-2\n",
    ",id,name,mass,,\n,1,Zoë,1234.5,,\n,2,,\n,3,Al,-2,,,\n",
  ];
  for (const file of files) assert.deepEqual(await read(file), expected, JSON.stringify(file));
  assert.deepEqual(await read(Buffer.from(files[0], "latin1"), { encoding: "windows-1252" }), expected);
  assert.deepEqual(await read(Buffer.from(files[1], "utf16le"), { encoding: "utf-16le" }), expected);
  const header = ["id", "name", "mass"];
  assert.deepEqual(await read('"Title\n1;Zoë;1234,5\n2;;\n3;Al;-2', { header, skipLines: 1 }), expected);
});

test("a lone column may hold commas, and may be the title of a wider table", async () => {
  const options = { columns: { mass: "number" } };
  assert.deepEqual(await masses("mass\n1,5\n2", options), [1.5, 2]);
  assert.deepEqual(await masses("Mass\nname,mass\na,3", options), [3]);
});

test("a mark before three digits is read only as the file or the option says", async () => {
  assert.deepEqual(await masses("name,mass\na,1.234"), [1.234]);
  assert.deepEqual(await masses("name;mass\na;1,234\nb;0,5"), [1.234, 0.5]);
  assert.deepEqual(await masses("name;mass\na;1,234\nb;1.234", { decimal: "." }), [1234, 1.234]);
  assert.deepEqual(await masses("name;mass\na;1,234\nb;1.234", { decimal: "," }), [1.234, 1234]);
  for (const file of ["name;mass\na;1,234", "name;mass\na;1.234", 'name,mass\na,"1,234"\nb,0.5']) {
    await assertRefused(file, /line 2: "1.234" in column "mass" is ambiguous.* option decimal/);
  }
  await assertRefused("name;mass\na;1,5\nb;2.5", /line 3: "2.5" .* decimal comma, .* "1,5" on line 2 shows/);
  await assertRefused("name;mass\na;1,5", /line 2: "1,5" .* decimal point, .* option decimal says/, { decimal: "." });
});

test("columns have types and defaults", async () => {
  const typed = {
    id: "bigint",
    ok: "boolean",
    mass: { type: "number", default: 0 },
    name: { type: "string", default: "?" },
  };
  assert.deepEqual(
    await read("id,ok,mass,name\n9007199254740993,TRUE,-,NA\n2.0,no,-inf,", { columns: typed, missing: ["-"] }),
    [
      { id: 9007199254740993n, ok: true, mass: 0, name: "NA" },
      { id: 2n, ok: false, mass: -Infinity, name: "?" },
    ],
  );
  assert.deepEqual(await read('name,mass\n" a ""b"",\r\nc",1', { trim: false }), [{ name: ' a "b",\nc', mass: 1 }]);
  await assertRefused("id,ok,mass,name\n1.2E+17,1,1,a", /line 2: .* not a whole number/, { columns: typed });
  await assertRefused("id,ok,mass,name\n1,,1,a", /line 2: "" in column "ok" is no value/, { columns: typed });
  assert.throws(() => data.csv(PATH, { columns: { a: { type: "number", default: "0" } } }), /default must be a number/);
});

test("what cannot be read is refused with its line and the cause", async () => {
  const cases = [
    ['name,mass\n"a\nb",1\n\nc,0x10', /line 5: "0x10" in column "mass" is not a number/],
    ["name,mass\na,12%", /line 2: "12%"/],
    ["name,mass\na,1,5", /line 2: the table has 2 columns, but this row has 3.* needs quotes/],
    ["name,mass\na", /line 2: the table has 2 columns, but this row has 1/],
    ['name,mass\na,1\n"b,2\nc,3', /line 3: a quote opens a cell/],
    ['name,mass\n"a"b",1', /line 2: a quoted cell goes on/],
    ["Title\nname;weight\na;1", /line 2: no column is named "mass". This row has "name", "weight"/],
    ["name,mass,mass\na,1,2", /line 1: columns 2 and 3 are both named "mass"/],
    ["\n", /empty/],
    [Buffer.from("name,mass\nZoë,1", "latin1"), /not utf-8.* option encoding/],
  ];
  for (const [content, message] of cases) await assertRefused(content, message);
  await assertRefused("\n\nname,mass\na,b", /line 4: "b"/, { skipLines: 2 });
  await assertRefused("a;1,5", /line 1: the separator could be "," or ";"/, { header: ["name", "mass"] });
  await assert.rejects(data.csv("ram://absent.csv", { columns }).toArray(), { code: "NOT_FOUND" });
});

test("rows, characters and line ends may straddle the pieces of a long file", async () => {
  // An odd length puts the end of some piece at every place in a row.
  const row = '"é\r\n""€",25\r\n';
  const length = 2 ** 15;
  assert.equal(Buffer.byteLength(`x${row}`) % 2, 1);
  const text = `name,mass\r\n${`${row.replace("é", "xé")}`.repeat(length)}`;
  assert.deepEqual(await read(text), count(length).fill({ name: 'xé\n"€', mass: 25 }));
  await assertRefused(`${text}a,b`, new RegExp(`line ${2 * length + 2}: "b"`));
});

test("several files are read in turn, each with its own layout", async () => {
  await writeFile("ram://first.csv", "name,mass\na,0.5");
  await writeFile("ram://second.csv", "mass;name\n1,5;b");
  const [batch] = await data.csv(["ram://first.csv", "ram://second.csv"], { columns }).batch(2).toArray();
  assert.deepEqual(
    [batch.name.toArray(), batch.mass.toArray()],
    [
      ["a", "b"],
      [0.5, 1.5],
    ],
  );
});
