// Reads /dev/zero in small blocks. usage: node read.js COUNT SIZE
"use strict";
const fs = require("fs");

const [count, size] = process.argv.slice(2).map(Number);
const file = fs.openSync("/dev/zero", "r");
const block = Buffer.alloc(size);
let total = 0;
for (let i = 0; i < count; i++) {
  total += fs.readSync(file, block, 0, size, null);
}
console.log(total);
