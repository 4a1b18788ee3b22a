// oidc-provider on a free port of 127.0.0.1, with a bare page for signing in. It prints its address.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(url, {
  jwks: { keys: [key] },
  cookies: { keys: ["only for tests"] },
  scopes: ["openid", "offline_access", "memory"],
  // A native client may come back to any port of the loopback address.
  clients: ["console", "console-without-renewal"].map((client_id) => ({
    client_id,
    application_type: "native",
    token_endpoint_auth_method: "none",
    grant_types: client_id === "console" ? ["authorization_code", "refresh_token"] : ["authorization_code"],
    redirect_uris: ["http://127.0.0.1/console/"],
  })),
  pkce: { required: () => true },
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
  features: {
    devInteractions: { enabled: false }, // its pages load a font from elsewhere
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience) => ({ scope: "memory", audience, accessTokenFormat: "jwt" }),
    },
  },
});

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const given = new URL(request.url, url).searchParams;
  if (given.has("cancel")) return provider.interactionFinished(request, response, { error: "access_denied" });
  if (!given.has("name")) {
    response.setHeader("Content-Type", "text/html");
    return response.end(
      "<form><label>Name <input name=name></label><button>Go</button><button name=cancel>No</button>",
    );
  }
  const accountId = given.get("name"),
    grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope ?? "");
  grant.addResourceScope(params.resource, "memory");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const callback = provider.callback();
server.on("request", (request, response) =>
  request.url.startsWith("/interaction/") ? interact(request, response) : callback(request, response),
);
console.log(url);
