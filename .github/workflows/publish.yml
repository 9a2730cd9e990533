name: Publish

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  publish:
    needs: check
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v4
      - uses: denoland/setup-deno@v2
        with:
          deno-version: 2.9.6
      - name: Check that the tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(jq -r .version deno.json)"
      # Installing the packages may touch the lockfile, which is not published.
      - run: deno publish --allow-dirty
