// Another company's API, of which the stack has no metrics or logs. SIGUSR2 makes it slow, or fast again.
let slow = false;
process.on("SIGUSR2", () => (slow = !slow));
require("node:http")
  .createServer((req, res) => setTimeout(() => res.end('{"surcharge": 0.11}'), (slow ? 2300 : 20) * (1 + Math.random() / 4)))
  .listen(process.env.PORT, "127.0.0.1");
