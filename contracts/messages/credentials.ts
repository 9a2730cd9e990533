/** The messages that sign a user in. Every field is unpadded base64url. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { message, type Versioned } from "./shared_slots.ts";
import { text } from "../write_rules.ts";

/** Signs in with a password. */
export interface LoginMessage extends Versioned<"cultnet.login.v0"> {
  /** The 12-byte nonce of the other fields. */
  nonce: string;
  /** The encrypted email address or user name. */
  auth: string;
  /** The encrypted password. */
  password: string;
}

/** Makes an account. */
export interface RegisterMessage extends Versioned<"cultnet.register.v0"> {
  /** The 12-byte nonce of the other fields. */
  nonce: string;
  /** The encrypted email address. */
  email: string;
  /** The encrypted password. */
  password: string;
  /** The encrypted user name. */
  name: string;
}

/** Signs in with the token of an earlier session. */
export interface VerifyMessage extends Versioned<"cultnet.verify.v0"> {
  /** The 12-byte nonce of the other fields. */
  nonce: string;
  /** The encrypted session token. */
  session: string;
}

/** Gives a signed-in user a token. */
export interface LoginSuccessMessage extends Versioned<"cultnet.login_success.v0"> {
  /** The 12-byte nonce of the other fields. */
  nonce: string;
  /** The encrypted session token. */
  session: string;
}

/** The wire form of a login. */
export const Login: Codec<LoginMessage> = message("cultnet.login.v0", {
  nonce: c.slot("nonce", text),
  auth: c.slot("auth", text),
  password: c.slot("password", text),
});

/** The wire form of a registration. */
export const Register: Codec<RegisterMessage> = message("cultnet.register.v0", {
  nonce: c.slot("nonce", text),
  email: c.slot("email", text),
  password: c.slot("password", text),
  name: c.slot("name", text),
});

/** The wire form of a session check. */
export const Verify: Codec<VerifyMessage> = message("cultnet.verify.v0", {
  nonce: c.slot("nonce", text),
  session: c.slot("session", text),
});

/** The wire form of a successful login. */
export const LoginSuccess: Codec<LoginSuccessMessage> = message("cultnet.login_success.v0", {
  nonce: c.slot("nonce", text),
  session: c.slot("session", text),
});
