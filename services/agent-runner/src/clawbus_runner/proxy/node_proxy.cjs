// Makes Node.js's own fetch, http and https use the workbench's proxy. Older releases have no switch for that.
"use strict";

/** Returns the proxy's URL for a host, or nothing for a direct connection. */
function proxyFor(host) {
  const proxy = process.env.https_proxy || process.env.HTTPS_PROXY;
  const direct = (process.env.no_proxy || "").split(",");
  return proxy && !direct.includes(host) ? new URL(proxy) : undefined;
}

/** Connects to a host, through the proxy unless the host is exempt, and calls back with the socket. */
function connect(hostname, port, tlsOptions, done) {
  const host = hostname.replace(/^\[|\]$/g, "");
  const net = require("net");
  const secured = (socket) => {
    if (!tlsOptions) return done(null, socket);
    const servername = tlsOptions.servername || (net.isIP(host) ? undefined : host);
    const tls = require("tls").connect({ ...tlsOptions, path: undefined, host, servername, socket });
    tls.once("error", done).once("secureConnect", () => done(null, tls.off("error", done)));
  };
  const proxy = proxyFor(host);
  if (!proxy) {
    const socket = net.connect(port, host).once("error", done);
    return socket.once("connect", () => secured(socket.off("error", done)));
  }
  const target = `${host.includes(":") ? `[${host}]` : host}:${port}`;
  const credentials = Buffer.from(`${proxy.username}:${proxy.password}`).toString("base64");
  const headers = { Host: target, "Proxy-Authorization": `Basic ${credentials}` };
  const createConnection = () => net.connect(proxy.port, proxy.hostname);
  require("http")
    .request({ createConnection, method: "CONNECT", path: target, headers })
    .once("error", done)
    .once("connect", (response, socket) => {
      if (response.statusCode === 200) return secured(socket);
      socket.destroy();
      done(new Error(`The proxy answered ${response.statusCode} ${response.statusMessage}`));
    })
    .end();
}

// Loading fetch's client takes long, so it is hooked only when a program uses it.
const ownFetch = globalThis.fetch;
if (ownFetch) {
  const key = Symbol.for("undici.globalDispatcher.1");
  let hooked = false;
  globalThis.fetch = function fetch(...given) {
    if (!hooked) {
      hooked = true;
      new Headers(); // Loads the client, which sets its dispatcher.
      for (const each of [key, Symbol.for("undici.globalDispatcher.2")]) {
        const Agent = globalThis[each]?.constructor;
        if (Agent?.name !== "Agent") continue; // The program has chosen its own.
        globalThis[each] = new Agent({
          connect: ({ hostname, port, protocol }, done) => {
            const secure = protocol === "https:";
            connect(hostname, port || (secure ? 443 : 80), secure && { ALPNProtocols: ["http/1.1"] }, done);
          },
        });
      }
    }
    return ownFetch.apply(this, given);
  };
}

for (const name of ["http", "https"]) {
  const agent = require(name).globalAgent;
  const own = agent.createConnection;
  agent.createConnection = function (options, done) {
    const host = options.host || "localhost";
    const proxy = !options.socketPath && proxyFor(host);
    // A program that knows the proxy talks to it by itself.
    if (!proxy || (host === proxy.hostname && String(options.port) === proxy.port)) return own.call(this, options, done);
    connect(host, options.port, name === "https" && options, done);
  };
}
