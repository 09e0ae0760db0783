version: v2
breaking:
  use: [FILE]
lint:
  use: [STANDARD, COMMENTS]
  except:
    # A unary Convert is a ConvertStream of one message, so the two share their messages.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
    - SERVICE_SUFFIX
