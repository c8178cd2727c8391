"""Pictures made by rule: hands, blur, cut-outs and store scenes. No torch."""
