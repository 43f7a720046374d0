// Runs an exported classifier under Node. Usage: node predict.mjs MODEL '[[1.5, ...], ...]'
// Needs: npm install onnxruntime-web
import { readFileSync } from "node:fs";
import * as ort from "onnxruntime-web";

const [model, json] = process.argv.slice(2);
const rows = JSON.parse(json);
ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(readFileSync(model));
const X = new ort.Tensor("float32", Float32Array.from(rows.flat()), [rows.length, rows[0].length]);
const { class_index, probabilities } = await session.run({ X });
console.log(JSON.stringify({ class_index: Array.from(class_index.data, Number), probabilities: [...probabilities.data] }));
