// Spends its CPU time in tallyOrders, once that is compiled: tally.js [MILLISECONDS].
function tallyOrders(count) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

let sink = 0;
for (let i = 0; i < 200; i++) sink += tallyOrders(100000);
console.log("ready");
const milliseconds = Number(process.argv[2] ?? Infinity);
while (process.cpuUsage().user / 1000 < milliseconds) sink += tallyOrders(1000000);
