// Node's clients. For each count on stdin, it does that much work and prints the seconds.
// usage: node client.js post|lines HOST PORT
const assert = require('assert');
const { once } = require('events');
const http = require('http');
const net = require('net');
const readline = require('readline');

const [work, host, port] = process.argv.slice(2);

// The body comes in two parts, as it does from a stream.
async function post(count) {
  const agent = new http.Agent({ keepAlive: true });
  for (let number = 0; number < count; number++) {
    const body = String(number).padStart(500, '0');
    const request = http.request({ host, port, agent, method: 'POST', headers: { 'Content-Length': body.length } });
    request.write(body.slice(0, 250), () => request.end(body.slice(250)));
    const [response] = await once(request, 'response');
    let answer = '';
    response.on('data', (part) => (answer += part));
    await once(response, 'end');
    assert.strictEqual(answer, body);
  }
  agent.destroy();
}

async function lines(count) {
  const server = net.connect({ host, port, noDelay: true });
  await once(server, 'connect');
  for (let number = 0; number < count; number++) {
    if (!server.write(String(number).padStart(63, '0') + '\n')) await once(server, 'drain');
  }
  await once(server.end().resume(), 'close');
}

readline.createInterface({ input: process.stdin }).on('line', async (count) => {
  const start = performance.now();
  await { post, lines }[work](Number(count));
  console.log((performance.now() - start) / 1000);
});
