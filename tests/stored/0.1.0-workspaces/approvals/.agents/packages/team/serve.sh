echo served
